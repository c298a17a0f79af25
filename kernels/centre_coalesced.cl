// Takes from each value the mean of its tile. Each work-item copies one value.
#define TILE 64

__kernel void centre(__global const float *values, __global float *centred)
{
    __local float tile[TILE];
    tile[get_local_id(0)] = values[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);

    float sum = 0;
    for (int i = 0; i < TILE; i++)
        sum += tile[i];
    centred[get_global_id(0)] = tile[get_local_id(0)] - sum / TILE;
}
