import sys

from hqnn.cli import main

sys.exit(main())
