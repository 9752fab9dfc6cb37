// The one file that is compiled. It needs no header of torch or Python, so that takes a few seconds.
#include "activation.h"
#include "attention.h"
#include "cross_entropy.h"
#include "orthogonalize.h"
#include "residual_norm.h"
