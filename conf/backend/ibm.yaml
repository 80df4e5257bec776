# IBM hardware, through your saved account: backend=ibm backend.name=ibm_fez backend.dry_run=true
defaults:
  - native
  - _self_

name: ibm
hardware: true
