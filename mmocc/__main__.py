from mmocc.cli import main

raise SystemExit(main())
