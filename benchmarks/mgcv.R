# Serves mgcv fits: reads one request a line, and answers with the seconds that the fit took.
# A request is: folder, fitter, formula and knots, separated by tabs.
suppressMessages(library(mgcv))
fitters <- list(
  gam_scat = function(...) gam(..., method = "REML", family = scat()),
  gam_gaussian = function(...) gam(..., method = "REML"),
  bam_reml = function(...) bam(..., method = "fREML"),
  bam_scat = function(...) bam(..., discrete = TRUE, family = scat()),
  bam_gaussian = function(...) bam(..., discrete = TRUE),
  bam_poisson = function(...) bam(..., discrete = TRUE, family = poisson()),
  bam_binomial = function(...) bam(..., discrete = TRUE, family = binomial()),
  discrete_qgam_90 = function(form, data, knots) qgam::qgam(
    form, data, qu = 0.9, discrete = TRUE, argGam = list(knots = knots),
    control = list(progress = FALSE)
  ),
  poisson = function(...) gam(..., method = "REML", family = poisson()),
  negative_binomial = function(...) gam(..., method = "REML", family = nb()),
  gamma = function(...) gam(..., method = "REML", family = Gamma("log")),
  binomial = function(...) gam(..., method = "REML", family = binomial()),
  qgam_90 = function(form, data, knots) qgam::qgam(
    form, data, qu = 0.9, argGam = list(knots = knots), control = list(progress = FALSE)
  )
)
requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
  request <- strsplit(line, "\t")[[1]]
  path <- function(name) file.path(request[1], name)
  train <- read.csv(path("train.csv"), stringsAsFactors = TRUE)
  seconds <- tryCatch({
    begun <- Sys.time()
    model <- suppressWarnings(fitters[[request[2]]](
      as.formula(request[3]), data = train, knots = eval(parse(text = request[4]))
    ))
    taken <- as.numeric(Sys.time() - begun, units = "secs")
    write.csv(data.frame(coef = coef(model)), path("coef.csv"))
    new <- file.exists(path("test.csv"))
    predicted <- if (new) predict(model, read.csv(path("test.csv")), type = "response") else fitted(model)
    writeBin(as.numeric(predicted), path("predicted.bin"))
    taken
  }, error = function(e) { message(conditionMessage(e)); NaN })
  cat(seconds, "\n")
  flush(stdout())
}
