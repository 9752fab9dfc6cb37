"""accelerate launch scripts/train_seq2seq.py --train_file FILE --output_dir FOLDER"""

import sys

from tercet.cli.main import main

if __name__ == "__main__":
    main(["train", "seq2seq", *sys.argv[1:]])
