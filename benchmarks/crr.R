# Times cmprsk's crr on the CSV file that is named, and prints the seconds and the fit.
d <- read.csv(commandArgs(trailingOnly = TRUE)[1])
invisible(loadNamespace("cmprsk"))
seconds <- system.time(fit <- cmprsk::crr(d$time, d$status, d[, -(1:2)]))[["elapsed"]]
cat(format(c(seconds, fit$coef, sqrt(diag(fit$var))), digits = 12), "\n")
