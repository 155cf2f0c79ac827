// The launch bounds of a kernel that should have the registers of one of RESIDENT blocks on a multiprocessor.
// Without that number the compiler saves registers by waiting for one load before it issues the next.
#pragma once

#define BOUNDS THREADS, RESIDENT
