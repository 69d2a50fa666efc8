# The comparison paper's grid in SimDesign, on two cores, from Wishart draws and not observations.
# Each argument is a file of true matrices, as NumPy saved it. Drawing them is not timed.
suppressMessages(library(SimDesign))
p <- 25
truths <- lapply(commandArgs(trailingOnly = TRUE), function(path) {
  header <- readBin(readBin(path, "raw", 10)[9:10], "integer", size = 2)
  bytes <- readBin(path, "raw", file.size(path))[-seq_len(10 + header)]
  stack <- array(readBin(bytes, "double", length(bytes) / 8), c(p, p, length(bytes) / 8 / p^2))
  apply(stack, 3, function(k) list(covariance = solve(k), edges = k[upper.tri(k)] != 0))
})

Generate <- function(condition, fixed_objects) {
  truth <- sample(fixed_objects[[condition$model]], 1)[[1]]
  list(scatter = rWishart(1, condition$n - 1, truth$covariance)[, , 1], edges = truth$edges)
}

Analyse <- function(condition, dat, fixed_objects) {
  k <- cov2cor(chol2inv(chol(dat$scatter)))
  r <- k[upper.tri(k)]
  df <- condition$n - nrow(k)
  raw <- 2 * pt(-abs(r) * sqrt(df / (1 - r^2)), df)
  m <- length(raw)
  ranks <- order(raw)
  holm <- step_down <- raw
  holm[ranks] <- cummax(raw[ranks] * m:1)
  step_down[ranks] <- cummax(-expm1(m:1 * log1p(-raw[ranks])))
  selected <- cbind(raw, bonferroni = m * raw, sidak = -expm1(m * log1p(-raw)), holm, step_down) <= 0.1
  false <- colSums(selected & !dat$edges)
  c(fwer = false > 0, false = false, missed = colSums(!selected & dat$edges))
}

Summarise <- function(condition, results, fixed_objects) colMeans(results)

print(runSimulation(
  createDesign(model = seq_along(truths), n = 1:5 * 100), replications = 10000,
  generate = Generate, analyse = Analyse, summarise = Summarise, fixed_objects = truths,
  parallel = TRUE, ncores = 2, save = FALSE, store_results = FALSE, verbose = FALSE
))
