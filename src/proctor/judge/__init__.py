"""The judge: its policy, its verdicts, and its calibration against people."""
