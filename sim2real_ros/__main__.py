"""python -m sim2real_ros is the sim2real command."""

import sys

from sim2real_ros.cli import main

sys.exit(main())
