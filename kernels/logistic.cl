// One step of the logistic map, for each element on its own.
__kernel void logistic(__global float *x)
{
    size_t i = get_global_id(0);
    x[i] = 2.9f * x[i] * (1.0f - x[i]);
}
