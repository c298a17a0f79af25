// Takes from each value the mean of its tile. The group copies the tile together.
#define TILE 64

__kernel void centre(__global const float *values, __global float *centred)
{
    __local float tile[TILE];
    event_t copied = async_work_group_copy(tile, &values[get_group_id(0) * TILE], TILE, 0);
    wait_group_events(1, &copied);

    float sum = 0;
    for (int i = 0; i < TILE; i++)
        sum += tile[i];
    centred[get_global_id(0)] = tile[get_local_id(0)] - sum / TILE;
}
