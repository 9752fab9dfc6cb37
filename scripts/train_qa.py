"""accelerate launch scripts/train_qa.py --train_file FILE --output_dir FOLDER"""

import sys

from tercet.cli.main import main

if __name__ == "__main__":
    main(["train", "qa", *sys.argv[1:]])
