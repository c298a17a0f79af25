// Averages the channels of a block, which lie one after another.
__kernel void mix_channels(__global const float *block, __global float *mixed, int channels)
{
    size_t sample = get_global_id(0), length = get_global_size(0);
    float sum = 0;
    for (int channel = 0; channel < channels; channel++)
        sum += block[channel * length + sample];
    mixed[sample] = sum / channels;
}

// The same for many blocks, with one row of the range for each.
__kernel void mix_blocks(__global const float *blocks, __global float *mixed, int channels)
{
    size_t sample = get_global_id(0), length = get_global_size(0), block = get_global_id(1);
    float sum = 0;
    for (int channel = 0; channel < channels; channel++)
        sum += blocks[(block * channels + channel) * length + sample];
    mixed[block * length + sample] = sum / channels;
}
