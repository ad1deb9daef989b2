"""Adapters to the tools that people train with: torchmetrics and Lightning."""
