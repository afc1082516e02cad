# Harrell's bootstrap with rms. Prints the seconds, then the corrected concordance and slope.
suppressPackageStartupMessages(library(rms))
d <- read.csv(commandArgs(trailingOnly = TRUE)[1])
fit <- cph(Surv(time, event) ~ x0 + x1 + x2 + x3 + x4, data = d, x = TRUE, y = TRUE)
set.seed(1)
seconds <- system.time(v <- validate(fit, B = 200))[["elapsed"]]
cat(seconds, 0.5 + v["Dxy", "index.corrected"] / 2, v["Slope", "index.corrected"], "\n")
