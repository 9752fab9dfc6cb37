# The page's own text, each entry in English and then in Chinese. The page fills each {placeholder}.

# The header and the footer
about: ["{model} It has {count} parameters.", "{model}共有 {count} 个参数。"]
model.ForConditionalGeneration: ["A model that reads a text and writes another, as a translator does.", "读入一段文本、写出另一段文本的模型，例如翻译模型。"]
model.ForCausalLM: ["A GPT, which continues a text.", "续写文本的 GPT 模型。"]
model.ForMaskedLM: &masked ["A BERT, which fills gaps in a text.", "给文本填空的 BERT 模型。"]
model.ForPreTraining: *masked
model.ForNextSentencePrediction: ["A BERT, which judges whether one sentence follows another.", "判断两句话是否相连的 BERT 模型。"]
model.ForSequenceClassification: ["A classifier, which gives a text a label or a score.", "给文本分类或打分的模型。"]
model.ForTokenClassification: ["A tagger, which labels the words of a text, such as names.", "给文本中的词（如人名）打标签的模型。"]
model.ForMultipleChoice: ["A model that chooses one of several answers.", "从几个选项中选出一个答案的模型。"]
model.ForQuestionAnswering: ["A model that finds the answer to a question in a text.", "从文本中找出问题答案的模型。"]
model.Model: ["A model that turns a text into vectors.", "把文本变成向量的模型。"]
theme: [Light / dark, 浅色 / 深色]
views: [Views, 视图]
view.replay: [Replay, 训练回放]
view.alignment: [Alignment, 对齐]
view.heads: [Heads, 注意力头]
view.contexts: ["One token, two contexts", 词与语境]
view.inputs: [What it sees, 模型的输入]
howToRead:
  - To read a number in a map or a chart, point at it, tap it, or use Tab and the arrow keys. Escape hides the number.
  - 要看图中的数值，可以用鼠标指向、用手指点按，或者用 Tab 键和方向键。按 Esc 键隐藏数值。
readByKeys: ["{label}. The arrow keys read the numbers.", "{label}。用方向键读取数值。"]

# Tokens
tokensTitle: [Tokens, 词元]
tokensNote:
  - "A model reads and writes tokens: words, parts of words, or single characters."
  - 模型读写的单位是词元（token）：一个词、词的一部分或一个字。
tokenAt: ["“{token}” (token {place})", "“{token}”（第 {place} 个）"]
token.bos: [marks the start of a text, 表示文本开始]
token.eos: ["marks the end of a text; a model writes it to stop", 表示文本结束；模型写出它就停下]
token.cls: ["starts every text; a classifier often reads its vector", 放在每段文本的开头；分类时常用它的向量]
token.sep: ["ends a text, and separates two texts", 放在文本末尾，也用来隔开两段文本]
token.mask: [hides a token that the model must guess, 遮住一个词元，让模型来猜]
token.unk: [stands for text that is not in the vocabulary, 代表词表里没有的字词]
token.pad: [fills a short text to the length of the others, 把较短的文本补齐]
token.start: ["is the decoder's first input, before it has written anything", 解码器还没写出任何内容时的第一个输入]
token.wordPiece: ["## marks a token that continues a word", "## 表示它接在前一个词元后面，同属一个词"]
token.bytePiece: [the numbers count the tokens that one character is split into, 一个字被拆成了几个词元，数字表示这是其中的第几个]
token.brokenPiece: [is a byte that makes no whole character, 凑不成一个完整字符的字节]
token.whitespace: ["␣ is a space, ⏎ a new line, and ⇥ a tab", ␣ 是空格，⏎ 是换行，⇥ 是制表符]

# Replay
slider: [Move through training, 拖动查看训练过程]
lossTitle: [Loss, 损失]
lossNote:
  - >-
    The loss says how wrong the model is, so lower is better. Validation examples are never trained on.
    Choose a dot or a row to see the model at that step.
  - 损失表示模型错得有多厉害，越低越好。验证样本不参与训练。点选圆点或下面的一行，可以看到模型在那一步的表现。
lossAxis: ["training step, on a logarithmic scale", 训练步数（对数刻度）]
training: [training, 训练]
validation: [validation, 验证]
snapshot: [snapshot, 快照]
noSnapshots: [This run recorded no snapshots., 这次训练没有记录快照。]
stepLoss: ["Training loss at step {step}: {loss}", "第 {step} 步的训练损失：{loss}"]
meanLoss: ["Training loss, mean of steps {first} to {step}: {loss}", "第 {first} 至 {step} 步的平均训练损失：{loss}"]
validationLoss: ["Validation loss at step {step}: {loss}", "第 {step} 步的验证损失：{loss}"]
step: ["Step {step}", "第 {step} 步"]
stepZero: ["Step {step}, before training", "第 {step} 步，训练之前"]
snapshotNote: [What the model made of one validation example at this step., 模型在这一步对一条验证样本的输出。]
snapshot.ForMaskedLM: &guesses ["Each hidden token is shown as [the model's guess|the truth].", "被遮住的词元写作 [模型的猜测|正确答案]。"]
snapshot.ForPreTraining: *guesses
snapshot.ForCausalLM: ["The model was given the beginning, and wrote the rest.", 开头是给定的，其余由模型写出。]
snapshot.ForSequenceClassification: ["The output is the model's label. For a score, the true one follows in brackets.", 输出是模型给出的标签；如果是分数，括号里是正确的分数。]
snapshot.ForTokenClassification: ["The output lists the entities that the model found, each with its type.", 输出是模型找到的实体及其类型。]
snapshot.ForQuestionAnswering: [The output is the part of the text that the model chose as its answer., 输出是模型从文本中选出的答案。]
verdictNote: [Only the exact expected text counts as right., 与参考答案完全一致才算对。]
input: [input, 输入]
output: [the model, 模型输出]
expected: [expected, 参考答案]
writesNothing: [writes nothing, 什么也没写]
right: [✓ right, ✓ 对]
wrong: [✗ wrong, ✗ 错]
alignmentNote:
  - Each row is an output token. Its colours show which input tokens the model attended to, as the mean of all heads.
  - 每一行是一个输出词元，颜色表示模型写它时注意了哪些输入词元（所有注意力头的平均）。

# Alignment
now: [now, 现在]
before.untrained: [before training, 训练前]
before.pretrained: [before fine-tuning, 微调前]
before.random: [with random weights, 随机权重]
weight: [attention weight, 注意力权重]
layer: [Layer, 层]
head: [Head, 头]
meanOfAll: [mean of all, 全部的平均]
alignmentNowNote:
  - >-
    Each row is an output token, and each column an input token. A strong colour means that the model attended to that
    input as it wrote that output. Each row adds up to 1.
  - 每一行是一个输出词元，每一列是一个输入词元。颜色越浓，说明模型写这个输出时越注意那个输入。每行之和为 1。
alignmentBeforeNote:
  - >-
    The same map for the model without this training, on the same colour scale. That model is given the trained model's
    output, so that the rows are the same.
  - 未经这次训练的模型的同一张图，色标相同。为了逐行对比，这里让它读入训练后模型的输出。
linksNote:
  - "The same weights as lines, without those under {faintest}. The input is above. Click a token to see only its lines, and again to see all."
  - "把同样的权重画成连线（略去小于 {faintest} 的），上方是输入。点按一个词元只看它的连线，再点一次恢复全部。"

# Heads
attention: [Attention, 注意力]
model: [Model, 模型]
score: [Score, 指标]
kind.self: [self-attention, 自注意力]
kind.encoder: [encoder, 编码器]
kind.decoder: [decoder, 解码器]
kind.cross: [cross attention, 交叉注意力]
kindNote.self: [Here the tokens of the text attend to each other., 这里是文本中的词元互相注意。]
kindNote.encoder: ["In the encoder, the input tokens attend to each other.", 在编码器里，输入词元互相注意。]
kindNote.decoder: ["In the decoder, the output tokens attend to each other.", 在解码器里，输出词元互相注意。]
kindNote.cross: ["In cross attention, the output tokens attend to the input tokens.", 在交叉注意力里，输出词元注意输入词元。]
headsTitle: [Layers and heads, 各层的注意力头]
headsNote:
  - >-
    A head lets each token collect information from other tokens. Each layer has several heads, which can learn different
    patterns. Each picture shows one head on the first text, with its score below. Choose one to enlarge it.
  - 注意力头让每个词元从其他词元那里收集信息。每层有几个头，可以各自学到不同的模式。每张小图是一个头在第一段文本上的权重，下面是它的指标，点选可以放大。
headShort: ["H{number}", "头{number}"]
layerShort: ["L{number}", "层{number}"]
headName: ["Layer {layer}, head {head}", "第 {layer} 层，第 {head} 个头"]
headNote:
  - >-
    In the maps, each row shows how one token shares its attention among the columns, and adds up to 1. Both maps have the
    same colour scale, so their difference is what training changed.
  - 图中每一行表示一个词元把注意力怎样分给各列，每行之和为 1。两张图的色标相同，它们的差别就是训练带来的变化。
score.entropy: [entropy, 熵]
score.previous: [weight on the previous token, 给前一个词元的权重]
score.neighbours: [weight on the two neighbours, 给左右相邻词元的权重]
score.separators: [weight on separators and punctuation, 给分隔符和标点的权重]
score.first: [weight on the first token, 给第一个词元的权重]
score.removal: [change of the loss without this head, 去掉这个头后损失的变化]
scoredOnOne: [The scores are measured on one text., 指标在一段文本上测得。]
scoredOnMany: ["The scores are means over {count} texts.", "指标是 {count} 段文本上的平均值。"]
entropyNote:
  - "Entropy says how widely a head spreads its attention: 0 is all on one token, and 1 is evenly on all that it can see."
  - 熵表示注意力有多分散：0 是全部集中在一个词元上，1 是平均分给所有看得到的词元。
removalNote:
  - "The more the loss rises without a head, the more the model needs that head. This uses {meaning}, which is {value} with all heads."
  - "去掉一个头后损失升得越多，模型就越离不开它。这里用的是{meaning}，保留所有头时为 {value}。"
loss.masked: ["the loss on every fifth token, masked", 每五个词元遮住一个时的损失]
loss.own_output: ["the loss on the model's own output", 模型在自己的输出上的损失]
loss.next_token: [the loss on the next token, 预测下一个词元的损失]
loss.squared_change: [the squared change of the output, 输出变化量的平方]
loss.own_answer: ["the loss on the model's own answer", 模型在自己的答案上的损失]
stuck: [stuck, 固定]
uniform: [uniform, 均匀]
flagsNote:
  - A head is stuck if it gives one position at least 0.8 of its weight in every text, and uniform if its entropy is always at least 0.95.
  - 如果一个头在每段文本里都把至少 0.8 的权重给同一个位置，就标为“固定”；如果它的熵总是不低于 0.95，就标为“均匀”。
noFlagsNote:
  - With several texts, the report also marks the heads that always attend to one position, or evenly to all.
  - 给出多段文本时，报告还会标出总盯着同一个位置的头，以及总是平均分配注意力的头。

# One token, two contexts
noContexts:
  - No token occurs twice. Give a second text that shares a word with the first.
  - 没有出现两次的词元。请再给一段文本，其中要有和第一段相同的词。
embedding: [embedding, 嵌入]
layerName: ["layer {layer}", "第 {layer} 层"]
firstContext: ["“{token}” in the first context", "第一处语境中的“{token}”"]
secondContext: ["“{token}” in the second context", "第二处语境中的“{token}”"]
firstContextNote:
  - >-
    The model holds the marked text as a vector of {width} numbers, and each layer changes that vector. Each row is the
    vector after one layer, with a stripe for each number. Blue is positive, and orange negative.
  - "模型用 {width} 个数组成的向量表示标出的词，每一层都会改写这个向量。图中每一行是经过一层之后的向量，每个竖条是一个数，蓝色为正，橙色为负。"
secondContextNote:
  - >-
    The same word among other words. A single stripe means little, so compare whole rows with those of the first context.
    Where they differ, the position or the context has changed the vector.
  - 同一个词换了上下文。单个竖条说明不了什么，请整行地和第一处语境比较：不一样的地方，就是位置或上下文改变了向量。
dimension: ["{row}, dimension {dimension}: {value}", "{row}，第 {dimension} 维：{value}"]
typicalUnits: ["in units of the layer's typical size", 以该层数值的典型大小为单位]
cosineTitle: ["The cosine between the two, by layer", 两个向量在各层的余弦相似度]
cosineNote:
  - >-
    The cosine is 1 if the two vectors point the same way, and near 0 if they are unrelated. Here it goes from {first} in
    the embedding to {last} after the last layer.
  - "两个向量方向相同时余弦为 1，互不相关时接近 0。这里它从嵌入的 {first} 变到最后一层之后的 {last}。"
cosineAxis: ["layer; 0 is the embedding", 层（0 是嵌入）]

# What it sees
maskTitle: ["Who sees whom: {kind}", "谁能看到谁：{kind}"]
maskOfLayers: ["Who sees whom: {kind}, layer {layers}", "谁能看到谁：{kind}，第 {layers} 层"]
mask.all: ["The whole map is blue because nothing is hidden: each row may see every column.", 整张图都是蓝色，因为没有任何遮挡：每一行都能看到每一列。]
mask.causal:
  - The map is a triangle because a token may see only itself and earlier tokens. The model cannot look at what it must write next.
  - 图呈三角形，因为每个词元只能看到自己和前面的词元，模型无法偷看接下来要写的内容。
mask.some: ["Each row sees only its blue columns, such as the tokens in a window around it.", 每一行只能看到蓝色的那些列，例如它附近一个窗口内的词元。]
visibleKey: [the row sees the column, 这一行能看到这一列]
sees: ["{row} sees {column}", "{row}能看到{column}"]
cannotSee: ["{row} cannot see {column}", "{row}看不到{column}"]
positionsTitle: ["Positions: {encoding}", "位置编码：{encoding}"]
positionsNote: [A position encoding tells attention the order of the tokens., 位置编码把词元的先后顺序告诉注意力。]
positions.sinusoidal: ["Here sines, then cosines, of falling frequency are added to the embeddings.", 这里把频率递减的正弦值和余弦值加到嵌入上。]
positions.learned: ["Here each position has a learned vector, which is added to the embedding.", 这里每个位置有一个学到的向量，加到嵌入上。]
positions.rotary:
  - Here each head's queries and keys are rotated by their position. The map shows the sines and cosines of the angles.
  - 这里按位置旋转每个头的查询和键，图中是旋转角的正弦值和余弦值。
positions.relative:
  - Here each head adds a learned number to a score, by the distance from the query to the key.
  - 这里每个头按查询到键的距离，给分数加上一个学到的数。
positions.none: [This model has none., 这个模型没有位置编码。]
positions.other: [Here a vector for each position is added to the embedding., 这里每个位置有一个向量，加到嵌入上。]
positionsMap: ["Each row is one position, with a stripe for each number.", 每一行是一个位置，每个竖条是一个数。]
value: [value, 数值]
maskingTitle: [Words and masking, 分词与遮盖]
maskingNote:
  - >-
    BERT learns by guessing the marked tokens from the rest. Of the marked tokens, 80% become the mask, 10% another token,
    and 10% stay.
  - BERT 的学习方法是根据其余的词元猜出标出的词元。标出的词元中，80% 换成遮盖符，10% 换成别的词元，10% 保持不变。
boxIsWord: [A box is a word., 一个方框是一个词。]
boxIsToken: [A box is a token., 一个方框是一个词元。]
masked.token: [Masked by token, 按词元遮盖]
masked.word: [Masked by whole word, 按整词遮盖]
