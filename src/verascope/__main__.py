from verascope.cli.main import main

raise SystemExit(main())
