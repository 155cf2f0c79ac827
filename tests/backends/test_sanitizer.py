"""What `python -m tests.sanitizer` takes for a report."""

from tests.sanitizer import worker


def test_only_a_clean_summary_is_quiet():
    clean = "========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n"
    assert not worker.reports(clean + "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)\n")
    for line in ("ERROR SUMMARY: 10 errors", "Invalid __global__ read of size 4 bytes", "Error: Device not supported"):
        assert worker.reports(f"{clean}========= {line}\n========= \n") == [f"========= {line}"]


def test_the_kernels_of_a_report_are_named():
    lines = [
        "========= Warning: Race reported between Write access at void lu<float, (bool)1>(T1 *const *)+0x1680",
        "=========     and Read access at nvjet_sm90+0x29f0 [8 hazards]",
        "=========     at interpret+0x8d80",
        "=========     Address 0x2a9a000420",
    ]
    assert worker.kernels(lines) == ["interpret", "lu", "nvjet_sm90"]
