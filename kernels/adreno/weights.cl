// Reads a product's weights. With WEIGHT_IMAGES they come through the texture cache, and lie transposed: a tile is one
// group of each of 64 rows, first their integers and then their scales, so neighbouring lanes read neighbouring pixels.
// Otherwise they come from buffers, in any layout.
#include "lib/lanes.cl"

#if TILE_ROWS
#define CODEBOOK_SPACE global
#endif

#if WEIGHT_IMAGES
// A place is a byte of the image. A field that is narrower than a pixel shares it with other rows. Which part is whose
// never changes along a row, so the choices below leave the loop.
#define SLAB_SOURCE read_only image1d_buffer_t image,
#define SlabPlace uint
#define FETCH(type, place) fetch_##type(read_imageui(image, (int)((uint)(place) / 16)), place)
INLINE uint4 fetch_uint4(uint4 pixel, uint place) { return pixel; }
INLINE uint2 fetch_uint2(uint4 pixel, uint place) { return place & 8 ? pixel.hi : pixel.lo; }
INLINE uint fetch_Word(uint4 pixel, uint place) {
    const uint2 two = fetch_uint2(pixel, place);
    return place & 4 ? two.y : two.x;
}
INLINE ushort fetch_Short(uint4 pixel, uint place) { return (ushort)(fetch_Word(pixel, place) >> (place & 2) * 8); }
#endif
#include "lib/product/pairs.cl"

#define COLUMN_GROUPS CEIL_DIV(COLUMNS, 32)

#if WEIGHT_IMAGES
#define FROM_IMAGE(w) load_cell(w##_image, (uint)a->w##_pixel * 16 + slab, index, row % TILE_ROWS)

INLINE Group image_group(const Args* a, const Pair* pair, int band, uint row, uint index, IMAGE_PARAMETERS) {
    const uint slab = row / TILE_ROWS * (uint)SLAB_BYTES(COLUMNS);
    // No variable can hold an image, so each weight has its branch. All items of a group take the same one.
#if PAIRED
    if (band == 1) return FROM_IMAGE(w1);
#elif OUTPUTS > 1
    if (pair->matrix[0] == a->w1) return FROM_IMAGE(w1);
#endif
#if OUTPUTS > 2
    if (pair->matrix[0] == a->w2) return FROM_IMAGE(w2);
#endif
    return FROM_IMAGE(w0);
}
#define MATRIX_GROUP(pair, band, row, index) image_group(a, pair, band, row, index, IMAGES)
#else
#define MATRIX_GROUP(pair, band, row, index) load_group((pair)->matrix[band], row, index, COLUMNS)
#endif

INLINE Group with_codebook(Group group, const Pair* pair) {
    USE_CODEBOOK(group, pair->codebook);
    return group;
}

// Group `index` of row `row` of a band. The experts of `mul_mat_id` lie as one matrix of all their rows.
#define BAND_GROUP(pair, expert, band, row, index) \
    with_codebook(MATRIX_GROUP(pair, band, (expert) * (pair)->rows + readable_row(pair, band, row), index), pair)
