"""accelerate launch scripts/train_embed.py --train_file FILE --output_dir FOLDER"""

import sys

from tercet.cli.main import main

if __name__ == "__main__":
    main(["train", "embed", *sys.argv[1:]])
