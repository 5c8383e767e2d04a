"""Importing this module installs the adapter: name it in `VERL_USE_EXTERNAL_MODULES`."""

from rlhf_kernels.integrations.verl import install

install()
