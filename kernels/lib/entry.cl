// The kernel around a launch's function. PARAMETERS and FIELDS are made from the launch's named arguments.
kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) ENTRY_ATTRIBUTES void ENTRY(PARAMETERS) {
    local uint16 scratch[LOCAL_BYTES / 64];
    const Args a = {FIELDS};
#ifdef IMAGES
    BODY(&a, get_group_id(0), get_num_groups(0), (local uchar*)scratch, IMAGES);
#else
    BODY(&a, get_group_id(0), get_num_groups(0), (local uchar*)scratch);
#endif
#ifdef END_WITH_BARRIER
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
}
