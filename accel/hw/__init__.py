"""The accelerator in Amaranth. docs/architecture.md describes the pipeline."""
