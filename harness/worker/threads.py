"""Every measured process computes on one host thread, which is the steadiest and the same in all scenarios."""

ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
