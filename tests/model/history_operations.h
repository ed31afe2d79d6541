#pragma once

#include "tests/model/operations.h"

namespace packfs::model {

void read_past(Model& model, Dice& dice);
void take_snapshot(Model& model, Dice& dice);
void drop_snapshot(Model& model, Dice& dice);
void restore_path(Model& model, Dice& dice);
void expire_by_mtime(Model& model, Dice& dice);

}  // namespace packfs::model
