// Applies the logistic map to each sample, `steps` times.
__kernel void iterate(__global float *samples, int steps)
{
    float x = samples[get_global_id(0)];
    for (int i = 0; i < steps; i++)
        x = 3.5f * x * (1 - x);
    samples[get_global_id(0)] = x;
}
