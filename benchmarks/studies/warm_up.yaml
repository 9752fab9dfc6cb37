# Without a warm-up training diverges, and pre-norm converges faster than post-norm.
# The weights start at Xavier's size, 1/√width, for which that is said.
# Of 0.001, 0.002 and 0.004, the rate gave the first variant its lowest validation loss in 500 steps.
task: seq2seq
train_file: multi30k/train.en.gz
train_target_file: multi30k/train.de.gz
validation_file: multi30k/val.en.gz
validation_target_file: multi30k/val.de.gz
vocab_size: 4000
batch_tokens: 1024
max_steps: 600
eval_steps: 100
recipe: paper
config_overrides: {hidden_size: 64, num_attention_heads: 2, encoder_layers: 6, decoder_layers: 6, dropout: 0, initializer_range: 0.125}
learning_rate: 0.002
lr_scheduler_type: linear
max_grad_norm: 0
variants:
  post-norm, warm-up: {norm_placement: post, warmup_steps: 200}
  post-norm, none: {norm_placement: post, warmup_steps: 0}
  pre-norm, warm-up: {norm_placement: pre, warmup_steps: 200}
  pre-norm, none: {norm_placement: pre, warmup_steps: 0}
