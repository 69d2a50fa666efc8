# Serves the requests of r_runtime.py, which describes the protocol, until the request pipe closes.
# Usage: Rscript serve.R REQUEST_PIPE REPLY_PIPE EVENT_LOG [PACKAGE...]
#
# Everything is local, because the global environment belongs to the plug-in.
local({
  arguments <- commandArgs(trailingOnly = TRUE)
  request_pipe <- file(arguments[1], "rb", raw = TRUE)
  reply_pipe <- file(arguments[2], "wb", raw = TRUE)
  event_log_path <- arguments[3]
  packages <- arguments[-(1:3)]
  study_directory <- getwd()
  plugin_directory <- study_directory  # where loading the plug-in leaves the working directory

  FIT_FIELDS <- c("p_values", "selected", "scores", "weights")
  MATRIX_TYPES <- c(absent = 0L, logical = 1L, numeric = 2L)
  PACKAGE_LOADERS <- c("loadNamespace", "library", "find.package", "system.file")
  MAX_EVENT_LENGTH <- 2400  # characters, so that an event fits in the 10,000 bytes of a name

  # Whether a warning marks a failed fit depends on its English text.
  Sys.setenv(LANGUAGE = "en")
  invisible(bindtextdomain(NULL))  # discards the translations that are cached

  # Pipes ----

  read_integers <- function(count) readBin(request_pipe, "integer", count)

  read_string <- function() {
    text <- rawToChar(readBin(request_pipe, "raw", read_integers(1)))
    Encoding(text) <- "UTF-8"
    text
  }

  read_data <- function(n, p) {
    values <- readBin(request_pipe, "double", n * p)
    values[is.nan(values)] <- NA
    matrix(values, n, dimnames = list(NULL, paste0("V", seq_len(p))))
  }

  write_string <- function(lines) {
    bytes <- charToRaw(enc2utf8(paste(lines, collapse = "\n")))
    writeBin(length(bytes), reply_pipe)
    writeBin(bytes, reply_pipe)
  }

  # Dependency tracking ----

  # events.py defines the events. Each is appended to the log once, also by a forked child.
  recorded_events <- new.env()
  open_file <- file  # these two stay uninstrumented
  expand_path <- path.expand

  record_events <- function(kind, targets) {
    for (event in substr(paste(rep(kind, length(targets)), targets), 1, MAX_EVENT_LENGTH)) {
      if (is.null(recorded_events[[event]])) {
        recorded_events[[event]] <- TRUE
        event_log <- open_file(event_log_path, "ab")
        writeBin(charToRaw(paste0(event, "\x1e")), event_log)
        close(event_log)
      }
    }
  }

  record_paths <- function(kind, paths) {
    if (!is.character(paths)) return()
    paths <- expand_path(paths[!is.na(paths) & nzchar(paths) & validUTF8(paths)])
    record_events(kind, ifelse(startsWith(paths, "/"), paths, paste0(getwd(), "/", paths)))
  }

  record_connection <- function(path, mode) {
    record_paths(if (grepl("[wa]", mode)) "write" else "read", path)
    if (is.character(path) && isTRUE(endsWith(path, "/Meta/nsInfo.rds"))) {
      record_paths("r_package", dirname(dirname(path)))  # only loading a namespace reads this
    }
  }

  # What a package reads as it is found and loaded is its own configuration, and not an input.
  is_loading_package <- function() {
    for (call in sys.calls()) {
      if (is.name(call[[1]]) && as.character(call[[1]]) %in% PACKAGE_LOADERS) return(TRUE)
    }
    FALSE
  }

  record_request <- function(kind, paths) {
    force(paths)
    if (!is_loading_package()) record_paths(kind, paths)
  }

  record_variables <- function(names) {
    force(names)
    if (is_loading_package()) return()
    if (length(names) == 0) record_events("all_variables", "") else record_events("variable", names)
  }

  # The call that last seeded the generator unpredictably, and the state that it left.
  unseeded <- NULL

  record_unseeded_draws <- function() {
    if (!is.null(unseeded) && !identical(unseeded$state, globalenv()$.Random.seed)) {
      record_events("entropy", unseeded$call)
    }
    unseeded <<- NULL
  }

  record_seed <- function(seed, expression) {
    if (is.null(seed) || any(all.names(expression) %in% c("Sys.time", "proc.time", "Sys.getpid"))) {
      call <- paste0("set.seed(", if (is.null(seed)) "NULL" else deparse1(expression), ")")
      unseeded <<- list(call = call, state = globalenv()$.Random.seed)
    }
  }

  # Makes `prologue` the first statement of each function, so it sees that function's arguments.
  # `trace` would miss a call within such an argument, as in file(Sys.getenv("DATA")).
  instrument_base_functions <- function(names, prologue) {
    for (name in names) {
      base_function <- baseenv()[[name]]
      body(base_function) <- call("{", prologue, body(base_function))
      unlockBinding(name, baseenv())
      assign(name, base_function, baseenv())
      lockBinding(name, baseenv())
    }
  }

  instrument_base_functions(
    c("file", "gzfile", "bzfile", "xzfile"), bquote(.(record_connection)(description, open))
  )
  instrument_base_functions("dyn.load", bquote(.(record_paths)("read", x)))
  instrument_base_functions(
    c("list.files", "dir", "list.dirs"), bquote(.(record_paths)("list", path))
  )
  instrument_base_functions("Sys.glob", bquote(.(record_request)("list", dirname(paths))))
  instrument_base_functions("file.exists", bquote(.(record_request)("probe", c(...))))
  instrument_base_functions("dir.exists", bquote(.(record_request)("probe", paths)))
  instrument_base_functions("file.access", bquote(.(record_request)("probe", names)))
  # Compiled code opens a file unobserved, but its R wrapper first checks or expands the path.
  instrument_base_functions("file.info", bquote(.(record_request)("inspect", c(...))))
  instrument_base_functions(
    c("normalizePath", "path.expand"), bquote(.(record_request)("reference", path))
  )
  instrument_base_functions("dir.create", bquote(.(record_paths)("write", path[!dir.exists(path)])))
  instrument_base_functions(
    c("file.create", "file.remove"), bquote(.(record_paths)("write", c(...)))
  )
  instrument_base_functions("unlink", bquote(.(record_paths)("write", x)))
  instrument_base_functions("file.rename", bquote(.(record_paths)("write", to)))
  instrument_base_functions("Sys.getenv", bquote(.(record_variables)(x)))
  instrument_base_functions("system", bquote(.(record_events)("command", command)))
  instrument_base_functions("pipe", bquote(.(record_events)("command", description)))
  instrument_base_functions(
    "system2", bquote(.(record_events)("command", paste(c(command, args), collapse = " ")))
  )
  instrument_base_functions("set.seed", bquote({
    .(record_unseeded_draws)()
    on.exit(.(record_seed)(seed, substitute(seed)))
  }))
  for (name in setdiff(loadedNamespaces(), "base")) {  # a profile may have loaded packages
    record_paths("r_package", getNamespaceInfo(name, "path"))
  }

  # Output validation ----

  reject_output <- function(...) stop(errorCondition(paste0(...), class = "invalid_output"))

  # Returns the plug-in's output as a list named by FIT_FIELDS. A failed fit is an empty list.
  normalize_fit <- function(fit) {
    if (is.null(fit) || (is.atomic(fit) && all(is.na(fit)))) return(list())
    if (!is.list(fit)) {
      selected <- as.matrix(fit)
      if (!is.logical(selected)) {
        reject_output(
          "It returned a numeric matrix. Return `m != 0`, or a named list such as ",
          "`list(selected = m != 0, weights = m)` or `list(p_values = m)`."
        )
      }
      return(list(selected = selected))
    }
    if (length(fit) > 0 && (is.null(names(fit)) || !all(names(fit) %in% FIT_FIELDS))) {
      reject_output(
        "The list that it returns may hold only elements named ",
        paste(FIT_FIELDS, collapse = ", "), "."
      )
    }
    fit
  }

  get_matrix_type <- function(values, p) {
    if (is.null(values)) return(MATRIX_TYPES[["absent"]])
    if (any(dim(values) != p) || !(is.logical(values) || is.numeric(values))) {
      reject_output(
        "It returned a ", typeof(values), " matrix of ", nrow(values), " by ", ncol(values),
        ". Return a logical or numeric matrix of ", p, " by ", p, "."
      )
    }
    MATRIX_TYPES[[if (is.logical(values)) "logical" else "numeric"]]
  }

  # Returns the type of each of FIT_FIELDS, and the concatenated matrices that are present.
  encode_fit <- function(fit, p) {
    fit <- normalize_fit(fit)
    matrices <- lapply(FIT_FIELDS, function(name) if (!is.null(fit[[name]])) as.matrix(fit[[name]]))
    list(
      matrix_types = vapply(matrices, get_matrix_type, integer(1), p = p),
      values = as.double(unlist(matrices, use.names = FALSE))
    )
  }

  # Requests ----

  sent_warnings <- character()
  plugin_name <- ""

  load_source <- function(source_path) {
    setwd(study_directory)
    rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv())
    # Packages are loaded here, so that their loading time does not count against a timeout.
    for (package in packages) requireNamespace(package, quietly = TRUE)
    source(source_path, local = globalenv(), encoding = "UTF-8", keep.source = TRUE)
    plugin_directory <<- getwd()
    unseeded <<- NULL  # every fit is seeded again
    NULL
  }

  fit_replicate <- function(function_name, data, params, seed) {
    setwd(plugin_directory)
    set.seed(seed)
    plugin_function <- get(function_name, globalenv(), mode = "function")
    # The data are passed by the argument's full name. Otherwise R would partially match a param
    # such as `d` to it.
    data_argument <- setNames(list(quote(data)), setdiff(names(formals(plugin_function))[1], "..."))
    fit_warnings <- character()
    plugin_name <<- function_name
    caller <- list2env(list(data = data), parent = globalenv())
    fit <- withCallingHandlers(
      do.call(function_name, c(data_argument, params), envir = caller),
      warning = function(condition) {
        text <- gsub("\\s+", " ", conditionMessage(condition))
        fit_warnings <<- union(fit_warnings, paste0(toString(class(condition)), "\t", text))
      }
    )
    record_unseeded_draws()
    # The output of a fit that did not converge need not be valid, so its warnings are sent too.
    sent_warnings <<- fit_warnings
    encode_fit(fit, ncol(data))
  }

  describe_error <- function(error) {
    if (inherits(error, "invalid_output")) return(conditionMessage(error))
    paste("It raised an error in R:", conditionMessage(error))
  }

  # Returns a line for each call from the plug-in's function to the error, innermost last.
  format_traceback <- function(calls) {
    function_names <- vapply(calls, function(call) deparse(call[[1]], nlines = 1), "")
    first <- match(plugin_name, function_names, nomatch = 1)
    is_handler <- function_names %in% ".handleSimpleError" | seq_along(calls) == length(calls)
    calls <- calls[seq_along(calls) >= first & !is_handler]
    lines <- vapply(calls, function(call) {
      source_reference <- attr(call, "srcref")
      location <- if (!is.null(source_reference)) {
        paste0(utils::getSrcFilename(source_reference), ", line ", source_reference[1], ": ")
      }
      attr(call, "srcref") <- NULL
      paste0("  ", location, deparse(call, nlines = 1))
    }, "")
    c("R traceback (most recent call last):", lines)
  }

  # `expression` is evaluated here, lazily, so that its errors are caught.
  send_reply <- function(expression) {
    calls <- list()
    result <- tryCatch(
      withCallingHandlers(
        suppressMessages(suppressWarnings(expression)),
        error = function(condition) calls <<- sys.calls()
      ),
      error = identity
    )
    has_failed <- inherits(result, "error")
    write_string(if (has_failed) describe_error(result) else "")
    is_raised <- has_failed && !inherits(result, "invalid_output")
    write_string(if (is_raised) format_traceback(calls) else "")
    write_string(sent_warnings)
    sent_warnings <<- character()
    if (!has_failed && !is.null(result)) {
      writeBin(result$matrix_types, reply_pipe)
      writeBin(result$values, reply_pipe)
    }
    flush(reply_pipe)
  }

  repeat {
    header <- read_integers(3)
    if (length(header) == 0) break
    names(header) <- c("n", "p", "seed")
    if (header[["n"]] == 0) {
      source_path <- read_string()
      send_reply(load_source(source_path))
    } else {
      function_name <- read_string()
      params <- eval(str2lang(read_string()), baseenv())
      data <- read_data(header[["n"]], header[["p"]])
      send_reply(fit_replicate(function_name, data, params, header[["seed"]]))
    }
  }
  # R starts a shell to clean up, and the shell prints an error if the study directory is gone.
  setwd("/")
})
