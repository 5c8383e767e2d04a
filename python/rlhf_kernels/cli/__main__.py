from rlhf_kernels.cli import main

raise SystemExit(main())
