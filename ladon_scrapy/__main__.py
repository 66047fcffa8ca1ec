import sys

from ladon_scrapy.cli import main

if __name__ == "__main__":
    sys.exit(main())
