from suffice.cli import main

raise SystemExit(main())
