// The kernel of every routine that gives each matrix of a stack to a team.
//
// The routine's header defines `factorize` and Notes, the short vectors that a team keeps. A team's two areas have
// `a.areas` elements. The first SHARED_AREAS of them lie in shared memory and the others in the workspace, or all in
// registers, where their sizes are FIRST_AREA and SECOND_AREA.

extern "C" __global__ void __launch_bounds__(THREADS) each_matrix(const Args a) {
#pragma unroll 1
  for (i64 start = i64(blockIdx.x) * TEAMS; start < a.batch; start += i64(gridDim.x) * TEAMS) {
#if LANES == 1
    T first[FIRST_AREA], second[SECOND_AREA];
    Notes notes;
#else
    __shared__ Notes of_teams[TEAMS];
    const int team = threadIdx.x / LANES;
    Notes& notes = of_teams[team];
#if SHARED_AREAS == 2
    T *first = dynamic_shared<T>() + team * int(a.areas[0] + a.areas[1]), *second = first + int(a.areas[0]);
#elif SHARED_AREAS == 1
    T *first = dynamic_shared<T>(), *second = (T*)a.workspace + i64(blockIdx.x) * a.areas[1];
#else
    T *first = (T*)a.workspace + i64(blockIdx.x) * (a.areas[0] + a.areas[1]), *second = first + a.areas[0];
#endif
#endif
    factorize(Task{a, index_t(start), int(a.batch - start < TEAMS ? a.batch - start : TEAMS), first, second}, notes);
    if (ONE_TURN) return;
    sync_team();
  }
}
