#pragma once

#include "tests/model/operations.h"

namespace packfs::model {

void import_file(Model& model, Dice& dice);
void back_up(Model& model, Dice& dice);

}  // namespace packfs::model
