# Writes rms_validate.json from cohort.csv. Run it in this folder.
suppressMessages(library(rms))
d <- read.csv("cohort.csv")[1:80, ]
# rms scores all of follow-up, so that is cut at the horizon.
d <- transform(d, event = event * (time <= 0.6), time = pmin(time, 0.6))
fit <- cph(Surv(time, event) ~ x2 * x3 + site + w + subcohort, data = d, x = TRUE, y = TRUE)
set.seed(1)
v <- validate(fit, B = 10000)
row <- function(name, x) sprintf('"%s": {"apparent": %.10g, "estimate": %.6g}', name, x[1], x[2])
columns <- c("index.orig", "index.corrected")
rows <- c(row("concordance", 0.5 + v["Dxy", columns] / 2), row("slope", v["Slope", columns]))
writeLines(paste0("{", paste(rows, collapse = ", "), "}"), "rms_validate.json")
