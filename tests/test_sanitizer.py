"""What `python -m tests.sanitizer` takes for a report."""

from .sanitizer import worker


def test_only_a_clean_summary_is_quiet():
    clean = "========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n"
    assert not worker.reports(clean + "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)\n")
    for line in ("ERROR SUMMARY: 10 errors", "Invalid __global__ read of size 4 bytes", "Error: Device not supported"):
        assert worker.reports(f"{clean}========= {line}\n========= \n") == [f"========= {line}"]
