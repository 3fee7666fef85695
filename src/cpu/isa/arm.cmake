target_sources(tilemul_objects PRIVATE cpu/isa/arm.cpp)
set_source_files_properties(cpu/instruction_sets.cpp PROPERTIES COMPILE_DEFINITIONS TILEMUL_HAS_CANDIDATES)

# GCC schedules before it allocates registers, which hoists loads until a full tile spills.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(neon -fno-schedule-insns)
endif()
set(neon_dotprod ${neon} -march=armv8.2-a+dotprod)
set(neon_i8mm ${neon} -march=armv8.2-a+dotprod+i8mm)
tilemul_add_routines(neon ${neon})
tilemul_add_routines(neon_bf16 ${neon} -march=armv8.2-a+bf16)

tilemul_add_quantized_routines(neon ${neon})
tilemul_add_quantized_routines(neon_dot ${neon_dotprod})
tilemul_add_quantized_routines(neon_i8mm ${neon_i8mm})
