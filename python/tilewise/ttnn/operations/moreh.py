"""The moreh ops without their prefix."""

from .._moreh import norms, others, products, reductions, updates
from .._op import lacking

__getattr__ = lacking("ttnn.operations.moreh")

SoftmaxOp = SoftmaxBackwardOp = norms.SoftmaxOp
SoftmaxOpParallelizationStrategy = norms.SoftmaxOpParallelizationStrategy
SoftmaxBackwardOpParallelizationStrategy = SoftmaxOpParallelizationStrategy

group_norm = norms.moreh_group_norm
group_norm_backward = norms.moreh_group_norm_backward
layer_norm = norms.moreh_layer_norm
layer_norm_backward = norms.moreh_layer_norm_backward
softmax = norms.moreh_softmax
softmax_backward = norms.moreh_softmax_backward
softmin = norms.moreh_softmin
softmin_backward = norms.moreh_softmin_backward
logsoftmax = norms.moreh_logsoftmax
logsoftmax_backward = norms.moreh_logsoftmax_backward
matmul = products.moreh_matmul
matmul_backward = products.moreh_matmul_backward
bmm = products.moreh_bmm
bmm_backward = products.moreh_bmm_backward
dot = products.moreh_dot
dot_backward = products.moreh_dot_backward
linear = products.moreh_linear
linear_backward = products.moreh_linear_backward
sum = reductions.moreh_sum
mean = reductions.moreh_mean
norm = reductions.moreh_norm
sum_backward = reductions.moreh_sum_backward
mean_backward = reductions.moreh_mean_backward
norm_backward = reductions.moreh_norm_backward
cumsum = reductions.moreh_cumsum
cumsum_backward = reductions.moreh_cumsum_backward
nll_loss = reductions.moreh_nll_loss
nll_loss_backward = reductions.moreh_nll_loss_backward
nll_loss_unreduced_backward = reductions.moreh_nll_loss_unreduced_backward
adam = updates.moreh_adam
adamw = updates.moreh_adamw
sgd = updates.moreh_sgd
clip_grad_norm = updates.moreh_clip_grad_norm
abs = others.moreh_abs_pow
getitem = others.moreh_getitem
arange = others.moreh_arange
fold = others.moreh_fold
