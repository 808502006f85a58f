// Stores four neighbouring values of a row in woven form. Eight neighbouring lanes have a group's.
#pragma own store_woven
#include "nvidia/woven.cl"

#if Y_WOVEN
// All lanes of the warp must call it.
INLINE void store_woven(const Args* a, uint token, uint column, float4 y, bool is_wanted) {
#if Y_PEAKS
    y *= keep_peak(PEAK_AT(token, column), greatest4(fabs(y)), 8, is_wanted);
#endif
    const uint2 pairs = JOIN(pack_four_, Y_HALF)(y);
    const long at = woven_at(token, column, a->y_rows);
    if (!is_wanted) return;
    *(global uint*)(a->y_halves + at) = pairs.x;
    *(global uint*)(a->y_halves + (at ^ 16)) = pairs.y;
}
#endif
