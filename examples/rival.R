# An example procedure in R. Test it with `ggmstudy check rival`.
# It receives one n × p data set and returns a list of p × p matrices.

ebic_glasso <- function(data, gamma) {
  weights <- qgraph::EBICglasso(cor(data), nrow(data), gamma)
  list(selected = weights != 0, weights = weights)
}
