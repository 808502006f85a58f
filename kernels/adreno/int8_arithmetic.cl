// The sums of gemm.cl on x as round.cl leaves it, through the device's dot products of four bytes.

// `total` plus the dot product of four unsigned bytes with four signed ones. Adreno's instruction takes just that mix.
INLINE int add_dot(uint w, uint x, int total) {
#ifdef __opencl_c_integer_dot_product_input_4x8bit_packed
    return dot_acc_sat_4x8packed_us_int(w, x, total);
#else
    const int4 products = convert_int4(as_uchar4(w)) * convert_int4(as_char4(x));
    return total + products.x + products.y + products.z + products.w;
#endif
}

// Sixteen unsigned integers of a group times sixteen signed ones of x.
INLINE int add_half(int total, const Group* cell, int part, uint4 x) {
    total = add_dot(quants(cell, 4 * part), x.x, total);
    total = add_dot(quants(cell, 4 * part + 1), x.y, total);
    total = add_dot(quants(cell, 4 * part + 2), x.z, total);
    return add_dot(quants(cell, 4 * part + 3), x.w, total);
}

// One part's products, from the dot product of the integers, x's unit and x's sum.
INLINE float part_value(const Group* cell, int part, int total, float unit, float sum) {
    const float base = (HAS_OFFSET ? offset(cell, part) : 0) - QUANT_ZERO * scale(cell, part);
    return scale(cell, part) * unit * total + base * sum;
}

// Returns whether a second term follows.
INLINE bool multiply_term(Eight* sums, const Group* cells, read_only image1d_buffer_t image, int at, int token) {
    const uint4 low = read_imageui(image, at), high = read_imageui(image, at + 1);
    const float4 x = as_float4(read_imageui(image, at + 2));
    UNROLL for (int i = 0; i < ITEM_CELLS; ++i) {
        const Group* cell = &cells[i];
        const int first = add_half(0, cell, 0, low);
        sums[i].each[token] += SCALE_PARTS == 1 ? part_value(cell, 0, add_half(first, cell, 1, high), x.x, x.y + x.z)
                                                : part_value(cell, 0, first, x.x, x.y) +
                                                      part_value(cell, 1, add_half(0, cell, 1, high), x.x, x.z);
    }
    return x.w != 0;
}

INLINE void multiply_groups(Eight* sums, const Group* cells, read_only image1d_buffer_t image, int pixel, int block,
                            int index) {
    UNROLL for (int token = 0; token < 8; ++token) {
        const int at = pixel + 3 * (8 * (2 * block * COLUMN_GROUPS + index) + token);
        if (multiply_term(sums, cells, image, at, token))
            multiply_term(sums, cells, image, at + 3 * 8 * COLUMN_GROUPS, token);
    }
}

INLINE float8 units_of(const Args* a, int block) { return 1; }
