# The text of the report on a classifier or a tagger. It is added to texts.yaml, and has the same form.

startedFrom: ["It started from {start}.", "起始模型是 {start}。"]
startedFromObject: [It started from a model that a program gave., 起始模型由程序传入。]
startedNew: [It started from random weights., 它从随机权重开始训练。]
trainedOn: ["Its training data is {count} examples from {data}.", "训练数据是 {data} 中的 {count} 条样本。"]
trainedOnStream: ["Its training data is a stream from {data}.", "训练数据从 {data} 流式读入。"]

scoresTitle: [Against simple methods, 与简单方法比较]
scoresNote:
  - Higher is better, and 1 is perfect. The terms are explained at the end of the page.
  - 越高越好，1 是满分。各个术语的解释在页面末尾。
thisModel: [this model, 本模型]
interval: [95% interval, 95% 区间]
accuracy: [accuracy, 准确率]
precision: [precision, 精确率]
recall: [recall, 召回率]
f1: [F1, F1 值]
confidence: [score, 得分]
label: [label, 标签]
rows: [rows, 行数]
entities: [entities, 实体数]
nothing: [(none), （无）]

trustTitle: [Which rows to trust, 哪些行可以相信]
trustNote:
  - The line shows the accuracy if you accept only the rows with the highest scores. Point at it or tap it to read a number.
  - 曲线表示只采纳得分最高的一部分行时的准确率。用鼠标指向或用手指点按，可以读出数值。
trustAxis: ["share of the rows, the highest scores first", 采纳的行所占比例（得分高的在前）]
trustTip: ["{share} of the rows score at least {score}. Their accuracy: {accuracy}", "{share} 的行得分不低于 {score}，其准确率为 {accuracy}"]
reviewNote:
  - >-
    tercet predict --target_accuracy marks a row for review if its score is below the threshold, or its text is unfamiliar.
    The dots are these thresholds. A dash means that the examples cannot promise that accuracy. The line may reach it by luck.
  - tercet predict --target_accuracy 会把得分低于阈值或内容陌生的行标为需要复核。图中的圆点就是这些阈值。短横线表示现有样本无法保证该准确率，即使曲线达到了，也可能只是运气。
target: [wanted accuracy, 要求的准确率]
threshold: [threshold, 阈值]
passes: [need no review, 无需复核]

pairsTitle: [The most confused pairs, 最容易混淆的标签]
pairsNote:
  - Two labels that are often confused may overlap, or need more examples. Choose a pair to see its rows.
  - 经常混淆的两个标签，可能含义有重叠，也可能需要更多样本。点选一对，可以看到对应的行。
nothingNote: ["(none) means that a label was missed, or given without cause.", “（无）”表示漏标或多标。]
pair: [your label → the model's, 你的标签 → 模型的标签]
labelsTitle: ["By label, the weakest first", 各标签的表现（最弱的在前）]
labelsNote:
  - "The table has all {count} labels, and scrolls if they are many. Few examples give rough figures. Choose a label to see its wrong rows."
  - "表中列出了全部 {count} 个标签，较多时可以滚动。样本少的标签，数字只是粗略的估计。点选一个标签，可以看到它判错的行。"
matrixTitle: [Your labels and the model's, 混淆矩阵]
matrixNote:
  - Each row is a label in your data, and each column a label that the model gave.
  - 每一行是数据中的标签，每一列是模型给出的标签。

mistakesTitle: [The wrong rows, 判错的行]
mistakesNote:
  - The most confident come first. In those, it is often the label that is wrong. errors.csv has the same rows as a table.
  - 模型越有把握的越靠前，这些行往往是原来的标签标错了。errors.csv 以表格形式列出了这些行。
mistakesCut: ["This page holds only the first {count}.", "本页只包含前 {count} 行。"]
allMistakes: ["{count} of {total} are wrong.", "{total} 行中有 {count} 行判错。"]
someMistakes: ["{name}: {count} wrong", "{name}：{count} 行判错"]
rowNumber: ["row {number}", "第 {number} 行"]
labelled: ["your label: {label}", "你的标签：{label}"]
predicted: ["the model: {label}", "模型：{label}"]
scored: ["score {score}", "得分 {score}"]
more: [Show more, 显示更多]
showAll: [Show all labels, 显示所有标签]

termsTitle: [Terms, 术语]
termsNote: [What the figures and the simple methods are., 各个指标和简单方法的含义。]
term.accuracy: [The share of the rows that the model got wholly right., 模型完全判对的行所占的比例。]
term.precision: ["When the model gave a label, how often that was right.", 模型给出某个标签时，判对的比例。]
term.recall: ["When a label was in your data, how often the model found it.", 数据中标了某个标签时，模型找出它的比例。]
term.f1: ["The harmonic mean of precision and recall, which is high only if both are.", 精确率和召回率的调和平均，两者都高它才高。]
term.f1.macro: ["The model's F1 is the mean over the labels, so a rare label counts as much as a common one.", 模型的 F1 是各标签的平均值，所以少见的标签和常见的同样重要。]
term.f1.micro: ["The model's F1 is over all entities. An entity is right only if its type, its start and its end are.", 模型的 F1 按全部实体计算。类型、起点和终点都对，一个实体才算对。]
term.interval: [The range in which the figure probably lies on more data of the same kind., 换用更多同类数据时，这个指标很可能落在的范围。]
term.confidence: ["How sure the model is of its answer, from 0 to 1.", 模型对自己答案的把握，从 0 到 1。]
baseline.encoder: [The neural network that reads the whole text., 通读整段文本的神经网络。]
baseline.ngrams: ["The part that counts short runs of tokens. The model keeps it if it helps.", 统计短词元片段的部分，有帮助时模型才会保留它。]
baseline.majority: [Gives the same answer for every text., 不看文本，总给出同一个答案。]
baseline.tfidf: ["A linear model on runs of one to three characters, in which rare runs weigh more.", 统计一到三个字的片段的线性模型，越少见的片段权重越大。]
baseline.nbsvm: ["A linear model on runs of characters, each weighted by how well it tells the labels apart.", 统计文字片段的线性模型，越能区分标签的片段权重越大。]
baseline.lookup: [Marks each entity of the training data wherever it occurs again., 训练数据中的实体再次出现时，就把它标出来。]
baseline.start: [The model before this training., 这次训练之前的模型。]

methodTitle: [How the figures were obtained, 这些数字是怎样得到的]
heldOut: ["{count} examples were held out of the training data, and scored.", "从训练数据中留出 {count} 条样本，不参与训练，只用来评分。"]
onOwnFile: ["{count} examples from {data} were scored. The model was not trained on them.", "评分用的是 {data} 中的 {count} 条样本，模型没有在它们上面训练过。"]
crossValidated:
  - "The {count} examples were divided into five parts, and each part was scored by a model that had learnt from the other four. The saved model has learnt from all."
  - "{count} 条样本被分成五份，每一份由只学过其余四份的模型来评分（交叉验证）。保存下来的模型学过全部样本。"
onTrainingData:
  - "The {count} scored examples are training examples, so the figures say nothing about new data."
  - "评分用的 {count} 条样本就是训练样本，所以这些数字不能说明模型在新数据上的表现。"
alsoChose:
  - >-
    The same examples also chose the best model and its settings, so the figures flatter a little. For an independent figure,
    run tercet evaluate on other rows.
  - 挑选最佳模型和它的设置用的也是这些样本，所以数字会略微偏高。想得到独立的结果，请用 tercet evaluate 在另外的数据上评估。
sameExamples: [The simple methods were scored on the same examples., 简单方法也在同样的样本上评分。]
fewerExamples: ["They had time to learn from only {count} examples.", "受时间限制，它们只学了 {count} 条样本。"]
intervalMethod:
  - "F1's interval comes from drawing the examples anew many times (a bootstrap). An accuracy's comes from Wilson's formula."
  - F1 的区间来自对样本的多次重抽样（bootstrap），准确率的区间来自 Wilson 公式。
private:
  - This page holds rows of your data. tercet never uploads it with the model.
  - 本页包含你的数据。tercet 上传模型时绝不会上传本页。
