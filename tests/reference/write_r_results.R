# Simulates simulated.csv, and writes what mgcv and nlme estimate from it to r_results.csv.
# Run it in this directory. The stored files come from R 4.5, mgcv 1.9-4 and nlme 3.1.
library(mgcv)
library(nlme)
set.seed(1)

n <- 800
data <- data.frame(
  x = rnorm(n), hour = runif(n, 0, 24), depth = runif(n), year = rep(1:4, n / 4),
  subject = rep(1:40, each = 20), day = rep(0:19, 40)
)
data$z <- 0.6 * data$x + 0.8 * rnorm(n)
data$light <- data$depth + rnorm(n, sd = 0.2)
data <- round(data, 3)
linear <- with(data, 0.4 * x - 0.2 * z + sin(hour * pi / 12) + cos(4 * depth) + 0.2 * year - 0.5)
data$gaussian <- linear + rnorm(n)
data$poisson <- rpois(n, exp(linear))
data$binomial <- rbinom(n, 1, plogis(linear))
data$negative_binomial <- rnbinom(n, size = 2, mu = exp(linear))
data$gamma <- rgamma(n, shape = 3, scale = exp(linear) / 3)
data$tweedie <- rTweedie(exp(linear), p = 1.5, phi = 1.5)
data$growth <- with(data, 10 + rnorm(40, sd = 2)[subject] + (0.5 + rnorm(40, sd = 0.3))[subject] * day)
data$growth <- data$growth + rnorm(n, sd = 1.5)
data <- signif(data, 5)
write.csv(data, "simulated.csv", row.names = FALSE, quote = FALSE)

results <- NULL
record <- function(model, quantity, estimate, se = NA) {
  results <<- rbind(results, data.frame(model, quantity, estimate = signif(estimate, 6), se = signif(se, 4)))
}
families <- list(
  gaussian = gaussian(), poisson = poisson(), binomial = binomial(),
  negative_binomial = nb(), gamma = Gamma("log"), tweedie = tw()
)
knots <- list(hour = c(0, 24))
for (name in names(families)) {
  data$y <- data[[name]]
  fit <- gam(y ~ x + z + factor(year) + s(hour, bs = "cc") + s(depth),
    family = families[[name]], data = data, knots = knots, method = "REML"
  )
  record_linear <- function(quantity, gradient, estimate = sum(gradient * coef(fit))) {
    record(name, quantity, estimate, sqrt(drop(gradient %*% vcov(fit) %*% gradient)))
  }
  get_row <- function(hour) {
    drop(predict(fit, data.frame(x = 0, z = 0, year = 1, depth = 0.5, hour), type = "lpmatrix"))
  }
  basis <- predict(fit, transform(data, year = 2), type = "lpmatrix")
  eta <- drop(basis %*% coef(fit))
  record_linear("total", drop(fit$family$mu.eta(eta) %*% basis), sum(fit$family$linkinv(eta)))
  record_linear("difference", get_row(6) - get_row(18))
  record_linear("derivative", (get_row(12.001) - get_row(11.999)) / 0.002)
  record_linear("contrast", as.numeric(names(coef(fit)) %in% c("x", "z")))
  record(name, "aic", AIC(fit))
  record(name, "deviance_explained", summary(fit)$dev.expl)
}

fit <- gam(gaussian ~ x + s(hour, bs = "cc") + s(depth) + s(light), data = data, knots = knots, method = "REML")
record("concurvity", c("hour", "depth", "light"), concurvity(fit)["observed", -1])

fit <- lme(growth ~ day, random = list(subject = pdDiag(~day)), data = data)
record("lme", "day", fixef(fit)[["day"]], sqrt(vcov(fit)["day", "day"]))
record("lme", c("intercept_sd", "slope_sd", "residual_sd"), as.numeric(VarCorr(fit)[, "StdDev"]))
write.csv(results, "r_results.csv", row.names = FALSE, quote = FALSE, na = "")
