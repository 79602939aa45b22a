from jointmodels.cli import main

raise SystemExit(main())
