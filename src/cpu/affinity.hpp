// Which CPUs the process was given.
//
// A mask belongs to a thread, and a new thread inherits its creator's. But hosts pin their own
// threads: OpenMP pins even the main one, when OMP_PROC_BIND is set. So the mask of whichever
// thread calls says too little of how many workers to start, and of where they may run.
#pragma once

#include <bitset>
#include <thread>

namespace tilemul::cpu {

// Empty where the system has no masks.
using CpuSet = std::bitset<8192>;

// What `taskset -p` shows. It takes one system call.
CpuSet cpus_of_main_thread();

// Those of the main thread and the calling one. If OpenMP has pinned the main thread, its places
// too.
CpuSet cpus_of_process();

// Does nothing if the system refuses, as it does for an empty set.
void confine(std::thread& thread, const CpuSet& cpus);

}  // namespace tilemul::cpu
