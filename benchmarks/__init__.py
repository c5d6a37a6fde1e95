"""Speed and accuracy, each beside its baseline. See docs/benchmarks.md and docs/accuracy.md."""
