"""These tests need the packages of requirements/trainers.txt, and verl."""

import os

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.pop("VERL_USE_EXTERNAL_MODULES", None)
