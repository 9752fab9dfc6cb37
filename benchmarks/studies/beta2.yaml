# Adam with β2 0.999 is less stable than with 0.98.
task: seq2seq
train_file: multi30k/train.en.gz
train_target_file: multi30k/train.de.gz
validation_file: multi30k/val.en.gz
validation_target_file: multi30k/val.de.gz
vocab_size: 4000
batch_tokens: 1024
max_steps: 900
eval_steps: 100
recipe: paper
config_overrides: {hidden_size: 128, num_attention_heads: 4, encoder_layers: 2, decoder_layers: 2, dropout: 0}
learning_rate: 0.002
warmup_steps: 200
max_grad_norm: 0
variants:
  "0.98": {adam_beta2: 0.98}
  "0.999": {adam_beta2: 0.999}
