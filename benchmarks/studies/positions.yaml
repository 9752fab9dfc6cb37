# Learned positions are within 0.3 BLEU of sinusoids, but converge more slowly. With none, word order is lost.
# Label smoothing of 0.1, which all but the last variant have, gains about 0.5 BLEU.
task: seq2seq
train_file: multi30k/train.en.gz
train_target_file: multi30k/train.de.gz
validation_file: multi30k/val.en.gz
validation_target_file: multi30k/val.de.gz
vocab_size: 4000
batch_tokens: 1024
max_steps: 900
eval_steps: 100
config_overrides: {hidden_size: 128, num_attention_heads: 4, encoder_layers: 2, decoder_layers: 2, dropout: 0, scale_embedding: true}
variants:
  sinusoidal: {position_encoding: sinusoidal}
  learned: {position_encoding: learned}
  rotary: {position_encoding: rotary}
  relative: {position_encoding: relative}
  none: {position_encoding: none}
  rotary, no smoothing: {position_encoding: rotary, label_smoothing_factor: 0}
