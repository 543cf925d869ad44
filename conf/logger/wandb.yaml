_target_: pytorch_lightning.loggers.WandbLogger
project: gazebio
# Offline needs no login and sends nothing; `logger.mode=online` uploads.
mode: offline
settings:
  # Console output can contain subject names.
  console: "off"
  silent: true
  # The default is the machine's host name.
  host: ""
  disable_git: true
  disable_code: true
  x_disable_meta: true
  x_disable_stats: true
  x_save_requirements: false
