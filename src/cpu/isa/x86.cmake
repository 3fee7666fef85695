target_sources(tilemul_objects PRIVATE cpu/isa/x86.cpp)
set_source_files_properties(cpu/instruction_sets.cpp PROPERTIES COMPILE_DEFINITIONS TILEMUL_HAS_CANDIDATES)

set(avx2 -mavx2 -mfma -mf16c)
set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
tilemul_add_routines(avx2 ${avx2})
tilemul_add_routines(avx512 ${avx512})
tilemul_add_routines(avx512_bf16 ${avx512} -mavx512bf16)
tilemul_add_routines(amx ${avx512})

tilemul_add_quantized_routines(avx2 ${avx2})
tilemul_add_quantized_routines(avx512 ${avx512})
tilemul_add_routines(avx512_bf16_quantized ${avx512} -mavx512bf16)
tilemul_add_routines(amx_quantized ${avx512})
