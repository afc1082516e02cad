# Writes competing_risks.json from cohort.csv. Run it in this folder.
suppressMessages({library(survival); library(prodlim); library(riskRegression); library(cmprsk)})
d <- read.csv("cohort.csv")
d$three <- ifelse(d$status == 2 & d$id %% 2 == 0, 3, d$status)
d$start <- pmin(floor(d$entry * 20), d$week - 1)
new <- d[c(1, 2, 3, 5), ]
numbers <- function(x) paste0("[", paste(sprintf("%.12g", x), collapse = ", "), "]")
entry <- function(name, ...) {
  parts <- list(...)
  sprintf('"%s": {%s}', name, paste0('"', names(parts), '": ', sapply(parts, numbers), collapse = ", "))
}

csc <- function(name, formula, times, cause = 1, landmark = NA, ...) {
  fit <- CSC(formula, data = d, ...)
  entry(name, incidence = predict(fit, new, times, cause = cause, landmark = landmark)$absRisk)
}
fine_gray <- function(name, time, cause, times) {
  x <- c("x1", "x2", "grade")
  fit <- crr(d[[time]], d$status, d[, x], failcode = cause, gtol = 1e-13, maxiter = 50)
  curves <- predict(fit, as.matrix(new[, x]))
  entry(name, estimate = fit$coef, covariance = fit$var, likelihoods = c(fit$loglik.null, fit$loglik),
        incidence = t(curves[findInterval(times, curves[, 1]), -1]))
}
writeLines(paste0("{\n", paste(
  csc("csc", Hist(time, status) ~ x1 + x2, c(0.2, 0.5)),
  csc("csc efron", Hist(week, status) ~ x1 + x2, c(4, 9), cause = 2),
  csc("csc breslow", Hist(week, status) ~ x1 + x2, c(4, 9), ties = "breslow"),
  csc("csc strata", Hist(week, three) ~ x1 + x2 + strata(site), c(4, 9), cause = 3),
  csc("csc entry", Hist(week, status, entry = start) ~ x1 + x2, c(4, 9)),
  csc("csc landmark", Hist(week, status) ~ x1 + x2, 9, landmark = 4.5),
  fine_gray("crr", "time", 1, c(0.2, 0.5)),
  fine_gray("crr tied", "week", 2, c(4, 9)),
  sep = ",\n"), "\n}"), "competing_risks.json")
