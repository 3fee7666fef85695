# What the `arm` preset runs. QEMU is tens of times slower than the host and takes a third of a
# second to start, so the tests run in a few shards, and on fewer cases.
set(qemu ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu max,sve=off,sme=off,pauth=off)

tilemul_precompile_standard_headers(tilemul_objects)

set(left_out
    *portable*  # the host runs these
    Fork.*      # QEMU cannot start a thread in the child of a process that has several
)
# Where a set borrows the routines of a plainer one, their tests are not repeated.
foreach(suite Activations.* Pack.* Workspace.* Precision.YIsRounded* Precision.EverySixteenBit*
              Regimes.SixteenBitWeights* Regimes.TransposedInput* Regimes.AccumulatesInPlace*
              Regimes.BiasAndActivation* Regimes.LargeInEveryDimension* Reproducibility.Repeats*
              Shapes.EverySizeUpTo17* Determinism.FloatingPointMode* Determinism.Executor*)
  list(APPEND left_out ${suite}/neon_bf16)
endforeach()
foreach(set neon_dotprod neon_i8mm)
  list(APPEND left_out Gather*/${set} Mxfp4Quantize.*/${set} Mxfp4Dequantize.*/${set} Mxfp4Pack.*/${set}
                       Auto.*/${set})
endforeach()
list(JOIN left_out ":" left_out)

tilemul_add_shards(Arm tilemul_tests -${left_out} SHARDS 11 THINNING 21 LAUNCHER ${qemu})

set_target_properties(tilemul_selftest_command PROPERTIES EXCLUDE_FROM_ALL OFF)
add_test(NAME Arm.Selftest COMMAND ${qemu} $<TARGET_FILE:tilemul_selftest_command>)
set_tests_properties(Arm.Selftest PROPERTIES COST 100)
