__kernel void scale(__global float *angle, float factor)
{
    angle[get_global_id(0)] *= factor;
}

__kernel void sine_and_cosine(__global const float *angle, __global float *sine, __global float *cosine)
{
    size_t i = get_global_id(0);
    sine[i] = sin(angle[i]);
    cosine[i] = cos(angle[i]);
}
